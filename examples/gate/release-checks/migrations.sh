# The migrations apply, in order, to a new database.
cat shop/migrations/*.sql | python3 -c '
import os, sqlite3, sys, tempfile
with tempfile.TemporaryDirectory() as folder:
    sqlite3.connect(os.path.join(folder, "shop.db")).executescript(sys.stdin.read())
'
