"""A vocabulary of format 1 lists no function words. Its keys were found with these, so they must never change."""

_FUNCTION_WORDS = """
a about above across after again against all almost along already also although always am among an and another any
anyone anything are aren around as at back be because been before behind being below best better between both but by
can cannot could couldn d did didn do does doesn doing don done down during e e.g each eg either else enough etc even
ever every everything few first for from further had has hasn have haven having he her here him his how however i i.e
ie if in inside instead into is isn it its itself just last least less let like ll m many may maybe me might more most
much must my neither never next no none nor not nothing now of off often on once one only onto or other others our out
outside over own per quite rather re really s same several shall she should shouldn since so some someone something
still such t than that the their them then there therefore these they this those though three through thus to too two
under unless until up upon us ve very versus via vs was wasn we well were what whatever when where whether which while
who whom whose why will with within without won would wouldn yes yet you your
"""
FIRST_FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
