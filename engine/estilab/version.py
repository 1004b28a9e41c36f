import time

VERSION = "0.2.0"
IMPORTED_AT = time.time()  # `import estilab` runs this module first
