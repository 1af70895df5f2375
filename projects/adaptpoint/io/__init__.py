"""Files in, checked arrays out."""
