"""The `kubernetes` sections, which only `skillway k8s render` reads."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from skillway.config.section import Positive, Section
from skillway.hints import quoted


def check_namespace(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", name):
        raise ValueError(
            f"{quoted(name)} is not a namespace: use up to 63 small letters, digits and '-', "
            "with no '-' at either end"
        )
    return name


def check_image(image: str) -> str:
    part = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
    reference = rf"(?:[\w.-]+(?::\d+)?/)?{part}(?:/{part})*(?::\w[\w.-]{{0,127}})?(?:@\w+:\w+)?"
    if len(image) > 512 or not re.fullmatch(reference, image, re.ASCII):
        raise ValueError(f"{quoted(image)} is not an image: write it like example.com/words:v1")
    return image


def _check_quantity(value: object) -> str:
    if not re.fullmatch(r"\d{1,12}(\.\d{1,9})?(m|[kMGTP]|[KMGTP]i)?", str(value), re.ASCII):
        raise ValueError(f"{quoted(str(value))} is not a quantity: write it like 2, 500m or 256Mi")
    return str(value)


Namespace = Annotated[str, AfterValidator(check_namespace)]
Image = Annotated[str, AfterValidator(check_image)]
Resource = Annotated[str, Field(pattern=r"^(cpu|memory|ephemeral-storage|[a-z0-9.-]+/[\w.-]+)$")]
Quantity = Annotated[str, BeforeValidator(_check_quantity)]


class Workload(Section):
    image: Image | None = None
    resources: dict[Literal["requests", "limits"], dict[Resource, Quantity]] = {}
    max_replicas: Positive | None = None

    def check_replicas(self, replicas: int) -> None:
        if self.max_replicas and self.max_replicas < replicas:
            raise ValueError("max_replicas is below replicas. Raise it")


class RouterWorkload(Workload):
    replicas: Positive = 2

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        self.check_replicas(self.replicas)
        return self


class Kubernetes(Section):
    namespace: Namespace = "skillway"
    image: Image | None = None
    store: Literal["postgresql", "sqlite"] = "postgresql"
    router: RouterWorkload = RouterWorkload()
    overrides: dict[str, Any] = {}
