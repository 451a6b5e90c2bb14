"""What people read: rules in words, tables, pictures and the HTML report."""
