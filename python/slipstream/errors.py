"""The one exception that this package raises for a mistake that the user can mend."""


class SlipstreamError(ValueError):
    """Its message names the cause and the fix. A ValueError, as the hosts' `load_delegate` raises."""
