"""`make gpu-check`: whether training and prediction work on this machine's NVIDIA card. docs/scaling.md explains it."""
