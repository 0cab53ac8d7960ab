"""Ways for a lab host to lose a rail, as steps of the program `outage`. ethN is on 10.N.0.0/24."""

from typing import NamedTuple


class Fault(NamedTuple):
    """Shell commands for the first host, in which {0} stands for the rail's number."""

    begin: str
    end: str

    def steps(self, rail: int) -> list[str]:
        """Waits until the rail is in use, given up, and in use again."""
        in_use = f"rises=rma_bytes:eth{rail}"
        return ["rounds=1", in_use, "0:" + self.begin.format(rail), "rises=failovers",
                "rounds=3", "0:" + self.end.format(rail), in_use]


def on_input(verdict: str) -> Fault:
    return Fault("nft 'add table inet cut; "
                 "add chain inet cut in {{ type filter hook input priority 0; }}; "
                 f"add rule inet cut in iifname eth{{0}} {verdict}'", "nft delete table inet cut")


# A firewall would tell the sender of what it drops on the way out. A wrong address does not.
OUT = Fault("ip neighbour replace 10.{0}.0.2 lladdr 02:00:00:00:00:99 dev eth{0}",
            "ip neighbour delete 10.{0}.0.2 dev eth{0}")
IN = on_input("drop")
FAULTS = {
    "is set down": Fault("ip link set eth{0} down", "ip link set eth{0} up"),
    "drops both ways": Fault(f"{IN.begin}; {OUT.begin}", f"{IN.end}; {OUT.end}"),
    "drops one way": IN,
    "resets its connections": on_input("meta l4proto tcp reject with tcp reset"),
}
