"""All that builds graphs. The package imports it when one of these names is first used."""

# ruff: noqa: F403
from tenon import federated as federated
from tenon import linalg as linalg
from tenon import nn as nn
from tenon import optimizers as optimizers
from tenon import random as random
from tenon._control import *
from tenon._data import *
from tenon._drawing import *
from tenon._evaluator import *
from tenon._function import *
from tenon._gradients import *
from tenon._graph import *
from tenon._math import *
from tenon._merging import *
from tenon._methods import *
from tenon._saving import *
from tenon._shaping import *
from tenon._transforms import *
from tenon._value import *
