"""The whole plan, and its targets."""

from densemble.planning.tasks import Plan
from densemble.studies.polarimetry.comparison import comparison_tasks
from densemble.studies.polarimetry.members import member_folder, model_tasks, training_tasks
from densemble.studies.polarimetry.settings import PolarimetrySettings


class Study(PolarimetrySettings):
    def plan(self) -> Plan:
        """Without test spectra there is nothing to compare, and a plain run makes the model."""
        model = list(model_tasks(self))
        comparison = list(comparison_tasks(self)) if self.spectra else []
        summaries = [output for summary in comparison[-2:] for output in summary.outputs]
        members = [member_folder(self, name) for name in self.named_members()]
        targets = {"all": [*(summaries or model[-1].outputs), *members], "model": model[-1].outputs}
        return Plan.of(self.study, self.folder, [*training_tasks(self), *comparison, *model], targets)
