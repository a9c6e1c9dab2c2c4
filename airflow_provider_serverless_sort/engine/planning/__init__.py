"""Choose the number of workers, and predict a sort's time and cost, from a profile of its store."""

from .demand import Workload
from .forecasting import Forecast, forecast
from .prices import Prices

__all__ = ["Forecast", "Prices", "Workload", "forecast"]
