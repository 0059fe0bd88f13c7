"""Feature version 1. It is released, so none of its values may change."""

from fedids.features.declaration import FeatureVersion
from fedids.features.v1 import flow, host_window

VERSION = FeatureVersion(
    flow_features=flow.FEATURES,
    flow_windows=(host_window.FlowWindow,),
    table_windows=(host_window.TableWindow,),
)
