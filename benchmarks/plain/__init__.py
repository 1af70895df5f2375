"""The plain forms that speed is measured against, and that tests compare results with."""
