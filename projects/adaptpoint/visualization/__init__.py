"""Pictures of clouds, and the HTML report."""
