_base_ = ["pct.py", "../schedules/sgd_slow_250e.py"]
