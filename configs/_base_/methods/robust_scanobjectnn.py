_base_ = "robust.py"

# The dataset appends the height before outliers go.
data_preprocessor = dict(
    front_end=[
        dict(type="CleanSample", count=256, smoothing=0.05, height_channel=3),
        dict(type="ScalePoints", factor=0.6),
    ],
)
