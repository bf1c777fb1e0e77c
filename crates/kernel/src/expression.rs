//! Parses the expressions of section files: `+ - * /`, parentheses, `min`, `max`, and `a ?? b`, which takes the first
//! operand that is available.

use std::str::FromStr;

/// This limit bounds the recursion of the parser, and of all code that walks an expression.
const MAX_TOKENS: usize = 400;

/// A binary arithmetic operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
}

impl Operator {
    pub fn apply(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Min => left.min(right),
            Self::Max => left.max(right),
        }
    }
}

/// The syntax tree of an expression over metrics.
#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Number(f64),
    Metric(String),
    Apply(Operator, Box<[Expression; 2]>),
    /// `a ?? b`, whose value is the first operand that is available.
    Either(Box<[Expression; 2]>),
}

impl Expression {
    /// Returns how many numbers, names and operators the expression has.
    pub fn node_count(&self) -> usize {
        match self {
            Self::Number(_) | Self::Metric(_) => 1,
            Self::Apply(_, parts) | Self::Either(parts) => 1 + parts.iter().map(Self::node_count).sum::<usize>(),
        }
    }

    /// Returns every metric name in the expression, from both sides of each `??`.
    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::Number(_) => Vec::new(),
            Self::Metric(name) => vec![name],
            Self::Apply(_, parts) | Self::Either(parts) => parts.iter().flat_map(Self::names).collect(),
        }
    }
}

impl FromStr for Expression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parser = Parser { rest: text, tokens: 0 };
        let expression = parser.alternatives()?;
        if parser.rest.trim().is_empty() { Ok(expression) } else { Err(parser.expected("an operator")) }
    }
}

type ParseResult = Result<Expression, String>;

/// A recursive-descent parser. `rest` is the text that it has not consumed yet.
struct Parser<'t> {
    rest: &'t str,
    tokens: usize,
}

impl<'t> Parser<'t> {
    fn alternatives(&mut self) -> ParseResult {
        let mut first = self.sum()?;
        while self.consume("??") {
            first = Expression::Either(Box::new([first, self.sum()?]));
        }
        Ok(first)
    }

    fn sum(&mut self) -> ParseResult {
        self.left_associative([("+", Operator::Add), ("-", Operator::Subtract)], Self::product)
    }

    fn product(&mut self) -> ParseResult {
        self.left_associative([("*", Operator::Multiply), ("/", Operator::Divide)], Self::operand)
    }

    fn left_associative(
        &mut self,
        operators: [(&str, Operator); 2],
        operand: fn(&mut Self) -> ParseResult,
    ) -> ParseResult {
        let mut left = operand(self)?;
        while let Some((_, operator)) = operators.iter().find(|(symbol, _)| self.consume(symbol)) {
            left = Expression::Apply(*operator, Box::new([left, operand(self)?]));
        }
        Ok(left)
    }

    fn operand(&mut self) -> ParseResult {
        if self.tokens > MAX_TOKENS {
            return Err(format!("the expression has more than {MAX_TOKENS} parts"));
        } else if self.consume("-") {
            return Ok(Expression::Apply(Operator::Subtract, Box::new([Expression::Number(0.0), self.operand()?])));
        } else if self.consume("(") {
            let inner = self.alternatives()?;
            return self.expect_closing_parenthesis(inner);
        }
        match self.word() {
            "" => Err(self.expected("a metric or a number")),
            number if number.starts_with(|c: char| c.is_ascii_digit() || c == '.') => {
                number.parse().map(Expression::Number).map_err(|_| format!("`{number}` is not a number"))
            }
            function if self.consume("(") => self.call(function),
            name => Ok(Expression::Metric(name.to_owned())),
        }
    }

    fn call(&mut self, function: &str) -> ParseResult {
        let operator = match function {
            "min" => Operator::Min,
            "max" => Operator::Max,
            _ => return Err(format!("there is no function `{function}`, only `min` and `max`")),
        };
        let mut result = self.alternatives()?;
        while self.consume(",") {
            result = Expression::Apply(operator, Box::new([result, self.alternatives()?]));
        }
        self.expect_closing_parenthesis(result)
    }

    fn expect_closing_parenthesis(&mut self, inner: Expression) -> ParseResult {
        if self.consume(")") { Ok(inner) } else { Err(self.expected("`)`")) }
    }

    fn word(&mut self) -> &'t str {
        let text = self.rest.trim_start();
        let is_exponent_sign =
            |at: usize| text.starts_with(|c: char| c.is_ascii_digit()) && text[..at].ends_with(['e', 'E']);
        let is_word_char = |&(at, c): &(usize, char)| {
            c.is_ascii_alphanumeric() || "_.:".contains(c) || "+-".contains(c) && is_exponent_sign(at)
        };
        let (word, rest) = text.split_at(text.char_indices().take_while(is_word_char).count());
        self.rest = rest;
        self.tokens += 1;
        word
    }

    /// Consumes `symbol` if it comes next, and returns whether it did.
    fn consume(&mut self, symbol: &str) -> bool {
        let Some(rest) = self.rest.trim_start().strip_prefix(symbol) else { return false };
        self.rest = rest;
        self.tokens += 1;
        true
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("the expression ends where {what} should follow"),
            rest => format!("expected {what} at `{}`", rest.chars().take(40).collect::<String>()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn constant(expression: &Expression) -> f64 {
        match expression {
            Expression::Number(number) => *number,
            Expression::Apply(operator, parts) => operator.apply(constant(&parts[0]), constant(&parts[1])),
            other => panic!("{other:?} is not a constant"),
        }
    }

    #[test]
    fn operators_bind_as_in_arithmetic() {
        for (text, value) in [
            ("1 + 2 * 3", 7.0),
            ("(1+2)*3", 9.0),
            ("8/4/2", 1.0),
            ("5-2-1", 2.0),
            ("-2*1e-1", -0.2),
            ("max(1, min(9, 4), 3)", 4.0),
        ] {
            assert_eq!(constant(&text.parse().unwrap()), value, "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, message) in [
            ("a +", "the expression ends where a metric or a number should follow"),
            ("a b", "expected an operator at `b`"),
            ("(a", "the expression ends where `)` should follow"),
            ("a × 2", "expected an operator at `× 2`"),
            ("1.2.3", "`1.2.3` is not a number"),
            ("sqrt(a)", "there is no function `sqrt`, only `min` and `max`"),
            (&"(".repeat(100_000), "the expression has more than 400 parts"),
            (&"a+".repeat(100_000), "the expression has more than 400 parts"),
        ] {
            assert_eq!(text.parse::<Expression>().unwrap_err(), message);
        }
    }
}
