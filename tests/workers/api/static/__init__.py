"""Being a package lets these modules share one running stack, which stops after the last of them."""
