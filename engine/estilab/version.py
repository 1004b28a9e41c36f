import time

VERSION = "0.1.0"
IMPORTED_AT = time.time()  # `import estilab` runs this module first
