"""The report's figures. Draw them inside `paper_style()`."""
