"""Tables of numbers, as spreadsheets and scripts save them."""
