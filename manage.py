#!/usr/bin/env python
from fleetadmin.__main__ import main

if __name__ == "__main__":
    main()
