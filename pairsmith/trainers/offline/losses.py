"""The losses, one value per row.

`d` is a log-ratio, log π(y|x) − log π_ref(y|x), summed over the response; `d12` is that of prompt 1 with response 2.
`r` is a reward: a reward model's score, or β·d.
"""

from torch import Tensor
from torch.nn.functional import logsigmoid


def preference(r_chosen: Tensor, r_rejected: Tensor) -> Tensor:
    """Bradley-Terry. It is DPO's loss, MAPL's L_pref, and with one response under two prompts its L_intra."""
    return -logsigmoid(r_chosen - r_rejected)


def iopo(d11: Tensor, d22: Tensor, d12: Tensor, d21: Tensor, beta: float) -> Tensor:
    """The two matched pairs against the two crossed ones, in one sigmoid."""
    return -logsigmoid(beta * (d11 + d22 - d12 - d21))


def iopo_output_only(d11: Tensor, d22: Tensor, d12: Tensor, d21: Tensor, beta: float) -> Tensor:
    """Each prompt prefers its own response. This is DPO*. [reconstructed]"""
    return -(logsigmoid(beta * (d11 - d12)) + logsigmoid(beta * (d22 - d21))) / 2


def iopo_input_only(d11: Tensor, d22: Tensor, d12: Tensor, d21: Tensor, beta: float) -> Tensor:
    """Each response prefers its own prompt. [reconstructed]"""
    return -(logsigmoid(beta * (d11 - d21)) + logsigmoid(beta * (d22 - d12))) / 2


def nll(logp: Tensor, length: Tensor) -> Tensor:
    """A response's negative log-likelihood per token. A row that lacks the response gets 0."""
    return -logp / length.clamp(min=1)


def matched_nll(logp11: Tensor, logp22: Tensor, length1: Tensor, length2: Tensor) -> Tensor:
    """The mean of the two matched responses' negative log-likelihoods per token."""
    return (nll(logp11, length1) + nll(logp22, length2)) / 2


def mapl_inter(added_chosen: Tensor, added_rejected: Tensor, r_chosen: Tensor, r_rejected: Tensor) -> Tensor:
    """The chosen response should win by more once instructions that it alone meets are added. [reconstructed]"""
    return -logsigmoid((added_chosen - added_rejected) - (r_chosen - r_rejected))


def mapl(pref: Tensor, intra: Tensor, inter: Tensor, a: float, b: float) -> Tensor:
    """A term that a row lacks comes in as 0. [reconstructed]"""
    return pref + a * intra + b * inter
