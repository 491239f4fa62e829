"""What the signs of formulas and of code are called."""

from typing import NamedTuple


class Term(NamedTuple):
    #: For a language that has no readings here, whose engine must name the sign itself.
    written: str
    english: str
    chinese: str

    def said(self, language: str) -> str:
        return self.english if language == "en" else self.chinese if language == "zh" else self.written


def _terms(text: str) -> dict[str, Term]:
    """Parse `spellings : English : Chinese`, separated by lines or `¦`. `∅∅` stands for nothing."""
    terms: dict[str, Term] = {}
    for entry in filter(str.strip, text.replace("\n", "¦").split("¦")):
        spellings, english, chinese = (part.strip() for part in entry.rsplit(" : ", 2))
        term = Term(*(part.replace("∅∅", "") for part in (spellings.split()[0], english, chinese)))
        terms |= dict.fromkeys(spellings.split(), term)
    return terms


RELATIONS = _terms(r"""
    = : equals : 等于 ¦ ≠ != \neq \ne : does not equal : 不等于 ¦ ≈ \approx \simeq : is approximately : 约等于
    < \lt : is less than : 小于 ¦ ≤ ⩽ <= \le \leq \leqslant : is less than or equal to : 小于等于
    > \gt : is greater than : 大于 ¦ ≥ ⩾ >= \ge \geq \geqslant : is greater than or equal to : 大于等于
    ≪ \ll : is much less than : 远小于 ¦ ≫ \gg : is much greater than : 远大于
    ≡ \equiv : is equivalent to : 恒等于 ¦ ≅ ≌ \cong : is congruent to : 全等于
    ∽ : is similar to : 相似于 ¦ ~ ∼ \sim : tilde : 相似于 ¦ ∝ \propto : is proportional to : 正比于
    ∈ \in : is in : 属于 ¦ ∉ \notin : is not in : 不属于 ¦ ⊂ ⊆ \subset \subseteq : is a subset of : 包含于
    ⊊ ⫋ \subsetneq : is a proper subset of : 真包含于 ¦ ⊃ ⊇ \supset \supseteq : is a superset of : 包含
    ⊥ ⟂ \perp \bot : is perpendicular to : 垂直于 ¦ ∥ \parallel : is parallel to : 平行于
    → -> \to \rightarrow \longrightarrow \xrightarrow : goes to : 趋于 ¦ ↦ \mapsto : maps to : 映射到
    ⇒ ⟹ => \Rightarrow \Longrightarrow \implies : implies : 推出 ¦ ← \leftarrow \gets : gets : 取
    ⇔ ⟺ \iff \Leftrightarrow \Longleftrightarrow \leftrightarrow : if and only if : 等价于
    ⇌ ⇄ \rightleftharpoons : is in equilibrium with : 可逆生成 ¦ ≔ := \coloneqq : is defined as : 定义为
""")
OPERATORS = _terms(r"""
    + : plus : 加 ¦ − - – : minus : 减 ¦ ± \pm : plus or minus : 加减 ¦ ∓ \mp : minus or plus : 减加
    × * · ⋅ ∗ \times \cdot \ast : times : 乘 ¦ ÷ \div : divided by : 除以 ¦ / ⁄ : over : 除以
    ∪ \cup : union : 并 ¦ ∩ \cap : intersect : 交 ¦ ∖ \setminus : without : 去掉 ¦ : \colon : to : 比
    ∧ \land \wedge : and : 且 ¦ ∨ \lor \vee : or : 或 ¦ ∘ \circ : composed with : 复合
    ⊕ \oplus : circle plus : 圈加 ¦ ⊗ \otimes : circle times : 圈乘 ¦ mod \mod \bmod \pmod : mod : 模
""")
#: These stand before what they apply to.
PREFIXES = _terms(r"""
    ∠ \angle : angle : 角 ¦ △ \triangle : triangle : 三角形 ¦ ⊙ \odot : circle : 圆
    ¬ \neg \lnot \not : not : 非
    ∀ \forall : for all : 任意 ¦ ∃ \exists : there exists : 存在 ¦ ∂ \partial : partial : 偏
    ∇ \nabla : del : 梯度
    ∴ \therefore : therefore : 所以 ¦ ∵ \because : because : 因为 ¦ | \mid : given : 竖线
    \vec \overrightarrow : vector : 向量
""")
GREEK = _terms(r"""
    α \alpha : alpha : 阿尔法 ¦ β \beta : beta : 贝塔 ¦ γ Γ \gamma \Gamma : gamma : 伽马
    ζ \zeta : zeta : 泽塔
    δ Δ ∆ \delta \Delta : delta : 德尔塔 ¦ ε ϵ \epsilon \varepsilon : epsilon : 艾普西隆 ¦ η \eta : eta : 伊塔
    θ Θ \theta \Theta \vartheta : theta : 西塔 ¦ κ \kappa : kappa : 卡帕
    λ Λ \lambda \Lambda : lambda : 兰姆达
    μ \mu : mu : 缪 ¦ ν \nu : nu : 纽 ¦ ξ \xi : xi : 克西 ¦ π Π \pi \Pi : pi : 派 ¦ ρ \rho : rho : 柔
    σ Σ \sigma \Sigma : sigma : 西格玛 ¦ τ \tau : tau : 陶 ¦ φ ϕ Φ \phi \varphi \Phi : phi : 斐
    χ \chi : chi : 卡 ¦ ψ Ψ \psi \Psi : psi : 普赛 ¦ ω Ω \omega \Omega : omega : 欧米伽
""")
#: These are operands, or end one.
VALUES = GREEK | _terms(r"""
    ∞ \infty : infinity : 无穷大 ¦ ∅ \emptyset \varnothing : the empty set : 空集
    ħ ℏ \hbar : h bar : 约化普朗克常数
    ℝ : the real numbers : 实数集 ¦ ℤ : the integers : 整数集 ¦ ℕ : the natural numbers : 自然数集
    ℚ : the rational numbers : 有理数集 ¦ ℂ : the complex numbers : 复数集 ¦ ℓ \ell : l : l
    … ... \ldots \cdots \dots \vdots \ddots : and so on : 等等 ¦ ! : factorial : 的阶乘
    ' ’ ′ \prime : prime : 撇 ¦ ″ '' : double prime : 两撇 ¦ ° \degree : degrees : 度
    % \% : percent : 百分号
    $ \$ : dollars : 美元 ¦ # \# : hash : 井号 ¦ \& : and : 和 ¦ @ : at : at ¦ ? : what : 几
    □ \square \Box \_ : blank : 空格 ¦ ↑ \uparrow : up arrow : 上箭头 ¦ ↓ \downarrow : down arrow : 下箭头
""")
FUNCTIONS = _terms(r"""
    sin : sine : sine ¦ cos : cosine : cosine ¦ tan : tangent : tangent ¦ cot : cotangent : cotangent
    sec : secant : secant ¦ csc : cosecant : cosecant ¦ arcsin : arc sine : arc sine ¦ log : log : log
    arccos : arc cosine : arc cosine ¦ arctan : arc tangent : arc tangent ¦ ln : natural log : 自然对数
    sinh : hyperbolic sine : 双曲正弦 ¦ cosh : hyperbolic cosine : 双曲余弦
    tanh : hyperbolic tangent : 双曲正切
    lg : log : log ¦ exp : exp : exp ¦ det : determinant : 行列式 ¦ max : max : max ¦ min : min : min
    gcd : G C D : 最大公约数 ¦ lcm : L C M : 最小公倍数 ¦ Pr : probability : 概率 ¦ Var : variance : 方差
""")
FUNCTIONS |= {f"\\{name}": term for name, term in FUNCTIONS.items()}
#: These take limits, and not a power.
SERIES = _terms(r"""
    ∑ \sum : the sum : 求和 ¦ ∏ \prod : the product : 连乘 ¦ ∫ \int : the integral : 积分
    ∬ \iint : the double integral : 二重积分 ¦ ∭ \iiint : the triple integral : 三重积分
    ∮ \oint : the contour integral : 环路积分 ¦ ⋃ \bigcup : the union : 并集
    ⋂ \bigcap : the intersection : 交集 ¦ lim \lim : the limit : 极限
""")
#: These are said after what they are drawn over.
ACCENTS = _terms(r"""
    ¯ \bar \overline : bar : 拔 ¦ ^ \hat \widehat : hat : 帽 ¦ ~ \tilde \widetilde : tilde : 波浪
    ˙ \dot : dot : 点 ¦ ¨ \ddot : double dot : 两点
""")
#: The words that give a formula its structure, under their last spelling.
PHRASES = _terms(r"""
    ( quantity : the quantity : 括号 ¦ ) unquantity : , : 括号 ¦ ∅∅ of : of : ∅∅ ¦ ∅∅ then : of : ,
    ∅∅ from : from : 从 ¦ … to : to : 到 ¦ ∅∅ under : over : ∅∅ ¦ ∅∅ as : as : 当
    → approaches : approaches : 趋于
    − negative : minus : 负 ¦ + positive : plus : 正 ¦ ± either : plus or minus : 正负
    , comma : comma : 逗号
    ² squared : squared : 的平方 ¦ ³ cubed : cubed : 的立方 ¦ ^ power : to the power of : 的
    ∅∅ unpower : ∅∅ : 次方
    T transpose : transpose : 的转置 ¦ ⁻¹ inverse : inverse : 的逆 ¦ * star : star : 星 ¦ ∅∅ sub : sub : ∅∅
    √ root : the square root of : 根号 ¦ ∛ root3 : the cube root of : 三次根号
    ∅∅ index : the root of order : ∅∅
    √ unindex : of : 次根号 ¦ ∅∅ base : base : 以 ¦ ∅∅ unbase : ∅∅ : 为底 ¦ , choose : choose : 选
    | abs : the absolute value of : ∅∅ ¦ | unabs : ∅∅ : 的绝对值 ¦ ‖ norm : the norm of : ∅∅
    ‖ unnorm : ∅∅ : 的范数
    ⌈ ceil : the ceiling of : ∅∅ ¦ ⌉ unceil : ∅∅ : 向上取整 ¦ ⌊ floor : the floor of : ∅∅
    ⌋ unfloor : ∅∅ : 向下取整
    { set : the set : 集合 ¦ } unset : , : , ¦ | where : such that : 满足 ¦ ∅∅ matrix : the matrix : 矩阵
    ∅∅ determinant : the determinant : 行列式 ¦ ; row : next row : 下一行 ¦ → yields : yields : 生成
    | evaluated : evaluated : 取值 ¦ ∅∅ at : at : 在
    . point : point : 点 ¦ / all : all over : 除以 ¦ ∅∅ repeating : repeating : 循环
""")

#: Each character by its name, as someone would dictate it.
CHARACTERS = _terms(r"""
    ! : exclamation mark : 感叹号 ¦ " “ ” : quote : 双引号 ¦ # : hash : 井号 ¦ $ : dollar sign : 美元符号
    % : percent : 百分号 ¦ & : ampersand : and 符号 ¦ ' ‘ ’ : single quote : 单引号 ¦ ( : open paren : 左括号
    ) : close paren : 右括号 ¦ * : star : 星号 ¦ + : plus : 加号 ¦ , : comma : 逗号 ¦ - – : dash : 杠
    . : dot : 点
    / : slash : 斜杠 ¦ : : colon : 冒号 ¦ ; : semicolon : 分号 ¦ < : less than : 小于号 ¦ = : equals : 等号
    > : greater than : 大于号 ¦ ? : question mark : 问号 ¦ @ : at : at ¦ [ : open bracket : 左方括号
    \ : backslash : 反斜杠 ¦ ] : close bracket : 右方括号 ¦ ^ : caret : 脱字符 ¦ _ : underscore : 下划线
    ` : backtick : 反引号 ¦ { : open brace : 左花括号 ¦ | : pipe : 竖线 ¦ } : close brace : 右花括号
    ~ : tilde : 波浪号
""")
KEYS = _terms("""
    ⌘ : Command : Command ¦ ⌥ : Option : Option ¦ ⇧ : Shift : Shift ¦ ⌃ : Control : Control ¦ ⇥ : Tab : Tab
    ⏎ ↵ : Return : 回车 ¦ ⌫ : Delete : 删除 ¦ ⎋ : Escape : Escape ¦ ⊞ : Windows : Windows
""")
#: Operators of code, which are said by their meaning where they stand between two things.
CODE_OPERATORS = _terms(r"""
    = : equals : 等于 ¦ == : equals equals : 等于等于 ¦ === : triple equals : 全等于
    != : not equals : 不等于
    !== : not double equals : 不全等于 ¦ <= : less than or equal to : 小于等于 ¦ < : less than : 小于
    >= : greater than or equal to : 大于等于 ¦ > : greater than : 大于 ¦ && : and : 与 ¦ || : or : 或
    -> => : arrow : 箭头 ¦ + : plus : 加 ¦ ++ : plus plus : 加加 ¦ += : plus equals : 加等于
    -= : minus equals : 减等于 ¦ *= : times equals : 乘等于 ¦ /= : divide equals : 除等于
""")
