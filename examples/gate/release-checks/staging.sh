# The staging service answers. A database server is checked in the same way, with its own client.
python3 -c '
import sys, urllib.request
urllib.request.urlopen(sys.argv[1], timeout=60)
' "${STAGING_HEALTH_URL:?is not set}"
