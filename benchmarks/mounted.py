"""The HTTP door in a FastAPI app of its own. It takes a port, and the router's address."""

import sys

import uvicorn
from fastapi import FastAPI

from skillway.http import HttpDoor

app = FastAPI()
app.mount("/mesh", HttpDoor(sys.argv[2], ca=""))

if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", access_log=False)
