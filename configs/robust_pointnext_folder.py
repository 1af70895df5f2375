_base_ = "plain_pointnext_folder.py"

data_preprocessor = dict(test_transforms=[dict(type="EvenSample", count=256, smoothing=0.05)])
