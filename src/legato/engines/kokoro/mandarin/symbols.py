"""A pinyin syllable in the symbols that Kokoro was trained on, which are those of the misaki package."""

import functools

from legato.text.pinyin import split_syllable
from legato.text.vocabulary import table

_INITIALS = {"": ""} | table("""b=p; p=pʰ; m=m; f=f; d=t; t=tʰ; n=n; l=l; g=k; k=kʰ; h=x; j=ʨ; q=ʨʰ; x=ɕ
    zh=ꭧ; ch=ꭧʰ; sh=ʂ; r=ɻ; z=ʦ; c=ʦʰ; s=s""")
#: A star stands where the tone goes.
_FINALS = table("""a=a*; ai=ai*; an=a*n; ang=a*ŋ; ao=au*; e=ɤ*; ei=ei*; en=ə*n; eng=ə*ŋ; er=ɚ*; ê=ɛ*
    o=wo*; ong=ʊ*ŋ; ou=ou*; m=m*; n=n*; ng=ŋ*
    i=i*; ia=ja*; ian=jɛ*n; iang=ja*ŋ; iao=jau*; ie=je*; in=i*n; ing=i*ŋ; io=jɔ*; iong=jʊ*ŋ; iou=jou*
    u=u*; ua=wa*; uai=wai*; uan=wa*n; uang=wa*ŋ; uei=wei*; uen=wə*n; ueng=wə*ŋ; uo=wo*
    v=y*; van=ɥɛ*n; ve=ɥe*; vn=y*n""")
_TONES = {1: "→", 2: "↗", 3: "↓", 4: "↘", 5: ""}
#: After these, `i` is the consonant drawn out.
_APICAL = ("zh", "ch", "sh", "r", "z", "c", "s")


@functools.cache
def symbols_of(pinyin: str) -> str:
    """Empty for what is not a syllable."""
    if not (syllable := split_syllable(pinyin)):
        return ""
    initial, final, tone = syllable
    start, end = _INITIALS[initial], _FINALS[final]
    if final == "i" and initial in _APICAL:
        end = "ɨ*"
    elif final == "o" and not initial:
        end = "ɔ*"
    elif initial == "h" and final in ("m", "ng"):
        start = "h"
    return start + end.replace("*", _TONES[tone])
