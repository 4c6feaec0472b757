"""`capstan replay --simulate`: a recorded cluster, rebuilt in the simulator and run again."""
