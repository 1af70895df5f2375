# A config adds `front_end` to the end of its plain recipe's training and test preprocessing.
front_end = [
    dict(type="EvenSample", count=256, outlier_ratio=2.5, smoothing=0.05),
    # So few points need wider balls. Shrinking the cloud widens those of any backbone.
    dict(type="ScalePoints", factor=0.6),
]
