_base_ = ["rpc.py", "../schedules/sgd_slow_250e.py"]
