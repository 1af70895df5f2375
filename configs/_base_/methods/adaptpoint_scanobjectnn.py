_base_ = "adaptpoint.py"

# As published: masked points stay at the origin, and the dataset's resampling drops most of them.
method = dict(pile=True)
