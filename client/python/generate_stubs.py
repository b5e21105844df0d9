"""The build hook that writes shardplan.v1, with its types, from the repository's protos."""

import shutil
from importlib import resources
from pathlib import Path
from typing import Any

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class GenerateStubs(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        protos = Path(self.root, "proto")
        output = Path(self.root, "client/python")
        package = output / "shardplan/v1"
        shutil.rmtree(package, ignore_errors=True)
        arguments = [
            "protoc",
            f"--proto_path={protos}",
            f"--proto_path={resources.files('grpc_tools') / '_proto'}",
            f"--python_out={output}",
            f"--pyi_out={output}",
            *map(str, sorted(protos.glob("shardplan/v1/*.proto"))),
        ]
        if protoc.main(arguments) != 0:
            raise RuntimeError(f"protoc could not compile {protos}")
        modules = sorted(path.stem for path in package.glob("*_pb2.py"))
        (package / "__init__.py").write_text(
            '"""Every message of the API. Generated from the protos."""\n\n'
            + "".join(f"from .{module} import *\n" for module in modules if module != "planner_pb2")
        )
