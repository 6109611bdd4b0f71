"""A chapter as slides to lecture from."""
