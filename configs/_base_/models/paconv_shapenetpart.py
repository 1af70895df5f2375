_base_ = ["paconv_parts.py", "../schedules/adam_halving_350e.py"]

train_cfg = dict(max_epochs=200)
