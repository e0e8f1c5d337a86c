"""A proxy applies no capture policy, so one that is set for it alone must not pass in silence."""

from bitexact._settings import delivery_settings
from bitexact_cli.output import note
from bitexact_collector.policy.file import load_policy
from bitexact_collector.policy.remembered import remembered_policy
from bitexact_runtime.settings import Settings


def check_policy(settings: Settings) -> None:
    """Raises SetupError, which names a faulty file and its rule."""
    if settings.capture_policy:
        load_policy(settings.capture_policy)


def say_if_not_in_force(settings: Settings) -> None:
    own, in_force = settings.capture_policy, remembered_policy(settings)
    if own is None:
        return
    if delivery_settings().collector_url:
        instead = "the collector at BITEXACT_COLLECTOR_URL applies its own, if it has one"
    elif in_force is None:
        instead = f"no collector in {settings.home} has one; start `bitexact up` with it"
    elif in_force.resolve() != own.resolve():
        instead = f"the collector in {settings.home} applies {in_force}"
    else:
        return
    note(f"bitexact: BITEXACT_CAPTURE_POLICY={own} is not the policy in force: {instead}")
