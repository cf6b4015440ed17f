"""From runs' folders to one page that compares them."""
