"""The study `observations`: every observation in a table, from its files to its page."""

from typing import Any

from pydantic import Field

from densemble.errors import InputError
from densemble.planning.study import ExistingFile, StudySettings, check_unique, file_name
from densemble.polarimetry.observation.observation_table import Observation, read_observations


class Study(StudySettings):
    table: ExistingFile
    analysis: dict[str, Any] = Field(default_factory=dict, description="For every observation; see Analysis.")
    arf: tuple[ExistingFile, ...] = ()
    extended: bool = Field(default=False, description="The exported areas are for no point source.")
    reconstruction_threads: int = Field(default=4, ge=1)

    def observations(self) -> dict[str, Observation]:
        """By the name that their files take."""
        observations = read_observations(self.table, self.analysis)
        try:
            check_unique((observation.name for observation in observations), "observation")
        except ValueError as error:
            raise InputError(f"{self.table}: {error}") from None
        return {file_name(observation.name): observation for observation in observations}
