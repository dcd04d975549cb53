"""The methods that train on stored responses: SFT, DPO, IOPO and MAPL."""
