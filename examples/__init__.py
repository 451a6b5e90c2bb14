"""Descriptions of rigs. They are installed with inkloop, whose demo trains the cart-pole."""
