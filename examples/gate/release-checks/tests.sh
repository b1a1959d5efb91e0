# The unit tests pass.
python3 -m unittest discover --start-directory shop
