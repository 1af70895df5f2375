# The backbone's own recipe, and nothing more.
method = None
