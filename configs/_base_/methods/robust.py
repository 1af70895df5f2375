# A config adds `even_sample` to the end of its plain recipe's training and test preprocessing.
even_sample = dict(type="EvenSample", count=256, outlier_ratio=2.5, smoothing=0.05)
