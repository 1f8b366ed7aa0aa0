"""Someone's own FastAPI app, with the HTTP door mounted in it."""

import contextlib
import socket
import threading

import uvicorn
from fastapi import FastAPI

from skillway.http import HttpDoor
from support.stage import eventually


@contextlib.contextmanager
def hosted(router, **options):
    door = HttpDoor(router, **options)

    @contextlib.asynccontextmanager
    async def lifespan(_):
        yield
        await door.close()

    app = FastAPI(lifespan=lifespan)
    app.mount("/mesh", door)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mesh"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        eventually(lambda: server.started)
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
