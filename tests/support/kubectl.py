import json
import subprocess


class Kubectl:
    def __init__(self, *options):
        self._command = ["kubectl", *options]

    def attempt(self, *arguments, input=None):
        command = [*self._command, *map(str, arguments)]
        return subprocess.run(command, input=input, capture_output=True, text=True)

    def __call__(self, *arguments, input=None):
        done = self.attempt(*arguments, input=input)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def apply(self, manifests):
        text = manifests if isinstance(manifests, str) else json.dumps(manifests)
        return self("apply", "--filename", "-", input=text)

    def get(self, *arguments):
        return json.loads(self("get", *arguments, "--output", "json"))
