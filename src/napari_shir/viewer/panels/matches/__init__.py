"""The Matches tab: what is searched by, the differential, and a card for each match."""
