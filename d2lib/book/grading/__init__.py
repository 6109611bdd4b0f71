"""What `d2lib grade` runs: from the files that a class hands in, to its marks and feedback."""
