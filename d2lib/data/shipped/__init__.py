"""The small data sets that come with d2lib, beside their files."""
