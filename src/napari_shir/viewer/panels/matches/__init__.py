"""The Matches tab: the choice of overlay, the differential, and a card for each match."""
