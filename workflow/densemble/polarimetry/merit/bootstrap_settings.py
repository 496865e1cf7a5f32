"""The size of the study's bootstrap."""

from typing import Self

from pydantic import Field, model_validator

from densemble.settings import Settings


class Bootstrap(Settings):
    """`replicates` samples of `events` events from each test pool, shared among `jobs` jobs a spectrum."""

    replicates: int = Field(default=200, ge=2)
    events: int = Field(360_000, ge=100)
    jobs: int = Field(default=4, ge=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.jobs > self.replicates:
            raise ValueError("jobs must not exceed replicates")
        return self

    def replicates_of(self, job: int) -> range:
        return range(job * self.replicates // self.jobs, (job + 1) * self.replicates // self.jobs)
