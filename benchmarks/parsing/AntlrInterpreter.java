// Prints the trees of ANTLR's own interpreter, for antlr.py.
//
// Each input line has tab-separated fields: the grammar, its lexer grammar (or an empty string),
// the start rule and the programs. Each output line is a JSON array with one item per program: a
// tree, null if it is rejected, or false after a timeout. It is empty if ANTLR rejects the grammar.

import java.io.*;
import java.nio.file.*;
import java.util.*;
import org.antlr.v4.runtime.*;
import org.antlr.v4.runtime.tree.*;
import org.antlr.v4.tool.Grammar;

public class AntlrInterpreter {
    static final long TIMEOUT_MILLISECONDS = 3000;
    static final int MAX_TOKEN_COUNT = 1_000_000;

    static class Timeout extends RuntimeException {}

    public static void main(String[] arguments) throws IOException {
        PrintStream output = System.out;
        System.setOut(System.err);
        for (String line : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
            output.println(parsePrograms(line.split("\t")));
        }
    }

    static List<String> parsePrograms(String[] fields) throws IOException {
        try {
            Grammar lexer = fields[1].isEmpty() ? null : Grammar.load(fields[1]);
            Grammar parser = new Grammar(fields[0], Files.readString(Path.of(fields[0])), lexer, null) {
                @Override
                public void importTokensFromTokensFile() {}
            };
            if (lexer == null) lexer = parser;
            if (lexer.tool.getNumErrors() + parser.tool.getNumErrors() > 0) return List.of();
            int start = parser.getRule(fields[2]).index;
            LexerInterpreter tokenSource = lexer.createLexerInterpreter(CharStreams.fromString(""));
            ParserInterpreter interpreter = parser.createParserInterpreter(new CommonTokenStream(tokenSource));
            List<String> trees = new ArrayList<>();
            for (String path : Arrays.copyOfRange(fields, 3, fields.length)) {
                tokenSource.setInputStream(CharStreams.fromPath(Path.of(path)));
                trees.add(parseProgram(tokenSource, interpreter, start));
            }
            return trees;
        } catch (Exception error) {
            return List.of();
        }
    }

    static String parseProgram(Lexer lexer, ParserInterpreter parser, int start) {
        long deadline = System.currentTimeMillis() + TIMEOUT_MILLISECONDS;
        CommonTokenStream tokens = new CommonTokenStream(lexer) {
            @Override
            public void consume() {
                if (System.currentTimeMillis() > deadline) throw new Timeout();
                super.consume();
            }

            @Override
            protected int fetch(int count) {
                if (size() > MAX_TOKEN_COUNT) throw new Timeout();
                return super.fetch(count);
            }
        };
        for (Recognizer<?, ?> recognizer : List.of(lexer, parser)) {
            recognizer.removeErrorListeners();
            recognizer.addErrorListener(new BaseErrorListener() {
                @Override
                public void syntaxError(Recognizer<?, ?> source, Object token, int line, int column, String message, RecognitionException cause) {
                    throw new IllegalArgumentException(message);
                }
            });
        }
        try {
            parser.setTokenStream(tokens);
            ParseTree tree = parser.parse(start);
            return tokens.LA(1) == Token.EOF ? formatTree(tree, parser.getRuleNames()) : "null";
        } catch (IllegalArgumentException | EmptyStackException error) {
            return "null";
        } catch (Timeout | StackOverflowError | OutOfMemoryError error) {
            return "false";
        }
    }

    static String formatTree(ParseTree tree, String[] ruleNames) {
        if (!(tree instanceof RuleContext context)) return quoteText(tree.getText());
        List<String> items = new ArrayList<>(List.of(quoteText(ruleNames[context.getRuleIndex()])));
        for (int index = 0; index < tree.getChildCount(); index++) {
            ParseTree child = tree.getChild(index);
            boolean isEmpty = child.getPayload() instanceof Token token
                && (token.getType() == Token.EOF || token.getStopIndex() < token.getStartIndex());
            if (!isEmpty) items.add(formatTree(child, ruleNames));
        }
        return items.toString();
    }

    static String quoteText(String text) {
        StringBuilder result = new StringBuilder("\"");
        for (char unit : text.toCharArray()) {
            boolean isPlain = unit >= ' ' && unit <= '~' && unit != '"' && unit != '\\';
            result.append(isPlain ? String.valueOf(unit) : String.format("\\u%04x", (int) unit));
        }
        return result.append('"').toString();
    }
}
