"""IXPE Level-1 FITS files, read and written as streams."""
