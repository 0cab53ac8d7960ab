"""The torch.distributed backend. parcelport_torch_hook loads it when a program asks for it.

It is written in Python over the package, so it depends on no ABI of torch's. The bytes are moved
and reduced by the library.
"""
