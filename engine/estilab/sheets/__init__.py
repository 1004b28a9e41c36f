"""Tables that people save from R, Stata, pandas or a spreadsheet. What could be read in two ways is refused."""

from estilab.sheets.reading import read_sheet
from estilab.sheets.sheet import Sheet, sheet_of_frame
