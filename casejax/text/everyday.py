"""English words too ordinary to name an entity, even on a site that has them as tags."""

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
_COMMON_WORDS = """
able add added adding allow allowed allows answer answers ask asked asking available bad based become begin big bit
break bring build building built call called calling calls case cases change changed changes changing check checking
choose clear close code come common complete contain containing contains continue copy correct create created creates
creating current data day default define defined describe different difference display easy empty end equal error
errors example examples exist existing exists expected fail fails false file files find finding fix follow following
form found free full function functions general get gets getting give given gives go going good got great group help
high hold include included includes including information input issue issues item items keep kind know known large
later left level line lines list little load long look looking lot low made main make makes making match mean means
method methods move multiple name named names need needed needs new non normal note number numbers object objects old
open option optional options order output part parts pass passed people place please point possible present problem
problems process provide provided provides put question questions read reading real reason related remove result
results return returned returning returns right run running runs save say second see seem seems select send set sets
setting show side simple single size small sort special specific specified start started state step stop support
supports sure system take takes tell test text thank thanks thing things think time times top true try trying turn
type types understand update use used useful uses using value values version want way ways word words work working
works write writing written wrong year
"""

FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
EVERYDAY_WORDS = FUNCTION_WORDS | frozenset(_COMMON_WORDS.split())
